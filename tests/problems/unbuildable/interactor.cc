int main() { return the_secret_strategy; }
