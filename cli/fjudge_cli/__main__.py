from fjudge_cli.main import main

main()
