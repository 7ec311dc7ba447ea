"""Finding the solution in a model's completion."""

import contextlib
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fjudge.rewards import NoCode, Status, find_code

CPP = '#include <cstdio>\nint main() {\n    puts("3");\n}\n'
DRAFT = "#include <cstdio>\nint main() {\n" + "    // a long draft\n" * 20 + "}\n"
READER = '#include <cstdio>\nint main() {\n    int n = 1\'000; scanf("%d", &n);\n}\n'
PYTHON = "class Solution:\n    def solve(self):\n        return 3\n"
PATCH = "--- a/README.md\n+++ b/README.md\n@@ -1,3 +1,4 @@\n ```sh\n-make\n+make all\n ```\n+```\n \n"


def block(code, tag="cpp", fence="```"):
    return f"{fence}{tag}\n{code}{fence}\n"


def indented(text, prefix):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def reply(content, **fields):
    return {"role": "assistant", "content": content, **fields}


FINDS_CPP = {
    "bare": CPP,
    "fenced": f"Here it is.\n{block(CPP)}It is fast.",
    "untagged": block(CPP, ""),
    **{
        f"tag {tag}": block(CPP, tag) for tag in ("C++", "CPP", " cpp", "c++17", 'cpp title="a"', "{.cpp}", "src/a.cpp")
    },
    "CRLF": f"Here:\n{block(CPP)}Done.".replace("\n", "\r\n"),
    "tildes": block(CPP, fence="~~~"),
    "long fence": block(CPP, fence="`````"),
    "indented": f"1. The code:\n{indented(block(CPP), '    ')}",
    "in a list item": f"- ```cpp\n{indented(CPP + '```', '  ')}",
    "opened after prose": f"Here it is: {block(CPP)}",
    "closed on the last line": f"```cpp\n{CPP.rstrip()}```",
    "closed on the last line, then prose": f"```cpp\n{CPP.rstrip()}``` That's all.",
    "end token after the fence": f"```cpp\n{CPP}```<|im_end|>",
    "opened by the prompt": f"{CPP}```\nIt is fast.",
    "after another language": block("print(3)\n", "python") + "Now in C++:\n" + block(CPP),
    "before another language": block(CPP) + block("g++ a.cpp\n", "bash"),
    "before a sample": block(CPP) + "Input:\n" + block("1 2\n" * 100, ""),
    "before a snippet": block(CPP) + "The key line:\n" + block('puts("3");\n'),
    "before a test program": block(CPP) + block('#include "solution.cpp"\nint main() {}\n'),
    "before a diagnostic": block(CPP) + block("a.cpp: In function 'int main()':\n", ""),
    "before a comment on main": block(CPP) + block("// at the top of main() {\nsetbuf(stdout, 0);\n"),
    "before an outline": block(CPP) + block("main()\n  -> read()\n", ""),
    "before a new main alone": block(CPP) + "Change main to:\n" + block('int main() { puts("4"); }\n'),
    "before a skeleton": block(CPP) + block("#include <cstdio>\nint main() {\n    ... // as above\n}\n"),
    "before an untagged program": block(CPP) + block(CPP.replace("3", "4"), ""),
    "closed twice, then prose": f"{block(CPP)}```\nIt is fast.",
    "closed twice, then a sample": f"{block(CPP)}```\nInput:\n" + block("1 2\n", "") + "It is fast.",
    "prose that ends in a fence": f"{block(CPP)}As asked, it is inside ```cpp",
    "prose with a bare tag": f"{block(CPP)}I used the <think> section.",
    "prose with both tags": f"{block(CPP)}See <think> and </think> above, or <think>...</think>.",
    **{f"code after the fence {at}": f"{at}{CPP}```" for at in ("```cpp ", "```cpp", "```", "Here: ```C++ ")},
    **{
        f"wrapped in {fence}{tag}": block(f"# Plan\n{block(CPP)}It is fast.\n", tag, fence) + "Good luck."
        for fence, tag in (("````", "markdown"), ("````", ""), ("~~~", "md"), ("```", "markdown"))
    },
    "untagged and wrapped": block(block(CPP, ""), "markdown", "````"),
    "after a rule of tildes": f"Plan\n~~~~\n{block(CPP)}",
    "answer tags after prose": f"I use <answer> tags.\n<answer>\n{CPP}</answer> Done.",
    "answer tags after a draft": f"{block(DRAFT)}<answer>{CPP}",
    "fenced in answer tags": f"Plan.\n<answer>{block(CPP).rstrip()}</answer>",
    "answer tags with no code": f"{block(CPP)}<answer>See above.</answer>",
    "after a longer draft": block(DRAFT) + "Corrected:\n" + block(CPP),
    "after an abandoned draft": f"```cpp\nint main() {{\n{block(CPP)}",
    "wrongly tagged": block(CPP, "text"),
    "inside a Markdown block": f"```markdown\nSolution:\n{block(CPP)}```",
    "fences in prose": f"I use ```cpp fences, in ```O(n)``` time.\n{block(CPP)}",
    "after thinking": f"<think>{block(DRAFT)}</think>{block(CPP)}",
    "bare after thinking": f"<think>{block(DRAFT)}</think>{CPP}",
    "after two thoughts": f"<think>a</think>{block(DRAFT)}<THINKING>b</THINKING>{block(CPP)}",
    "after thinking with no opening": f"{block(DRAFT)}Let's go.</think>Here's the code.\n{block(CPP)}",
    "after thinking with a stray quote": f'{block(DRAFT)}It says "done</think>\n\n{block(CPP)}',
    "after thinking with an open fence": f"<think>```cpp\nint main(</think>\n{block(CPP)}",
    "after thinking that names its tag": f"<think>I end with `</think>`.\n```cpp\n</think>{block(CPP)}",
    "prose that names the tag": f"{block(CPP)}I used no `<think>` block.",
    "in answer tags": f"<think>a</think>\n<answer>{CPP}</answer>\n",
    "half a pair in the thinking": f"<think>\ud83d\0</think>{block(CPP)}",
    "bytes": block(CPP).encode(),
    "message": reply(block(CPP)),
    "message object": [SimpleNamespace(role="assistant", content=block(CPP))],
    "last reply": [reply(block(DRAFT)), {"role": "tool", "content": "no"}, reply(block(CPP)), {"role": "user"}],
    "reasoning_content": [reply(block(CPP), reasoning_content=block(DRAFT))],
    "content parts": [
        reply(
            [
                {"type": "text", "text": "Here"},
                {"type": "text", "text": block(CPP)[:20]},
                {"type": "text", "text": block(CPP)[20:]},
                {"type": "thinking", "thinking": block(DRAFT), "text": block(DRAFT)},
            ]
        )
    ],
}


@pytest.mark.parametrize("name", FINDS_CPP)
def test_finds_the_final_answer(name):
    assert find_code(FINDS_CPP[name]) == CPP


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("cpp", 'int main() {\n    puts("```");\n    puts("```cpp");\n}\n'),
        ("cpp", 'auto text = R"x(\n```\n)"\n```cpp\n)x";\nint main() {}\n'),
        ("cpp", "// ends with ```\n/*\n * ```\n */\nint main() {}\n"),
        ("cpp", 'std::vector<think> a;\nint main() {\n    puts("<think>a</think> b"); // no </think> here\n}\n'),
        ("py", 'import re\nPROMPT = """Reply so:\n```python\ncode\n```\n"""\nFENCE = "```"\n'),
        ("py", "import re\nQUOTES = '\"\"\"'  # and '''\ndef f():\n    '''Title\n    ~~~~~\n    '''\n"),
        ("py", 'import re\nPROMPT = """Reply so:\n<think>\nsteps\n</think>\n"""\n'),
        ("py", '"""Prompts.\n\n```\nan example\n```\n"""\n'),
        ("py", 'import re\nPROMPT = """Reply so:\n<answer>\n3\n</answer>\n"""\n'),
        ("cpp", 'std::vector<answer> a;\n/*\n<answer>\n*/\nint main() { puts("<answer>3</answer>"); }\n'),
        ("patch", PATCH),
        ("patch", "--- a/a.bat\n+++ b/a.bat\n@@ -1 +1 @@\n-old\r\n+new\r\n"),
        ("json", '{"text": "```"}\n'),
    ],
)
@pytest.mark.parametrize("fenced", [True, False])
def test_code_that_holds_fences_or_tags_stays_whole(language, code, fenced):
    if language == "cpp":
        code = f"#include <cstdio>\n{code}"
    assert find_code(f"Here:\n{block(code, language)}Done." if fenced else code, language) == code


@pytest.mark.parametrize(
    ("language", "completion", "code"),
    [
        ("py", block(PYTHON, "Python") + block("def main():\n    print(Solution().solve())\n", "python"), PYTHON),
        ("py", block("def f(): pass\n", "py") + block("def test_f(): pass\n", "py"), "def f(): pass\n"),
        ("py", block('x = """\n', "py") + "Oops.\n" + block(PYTHON, "py"), PYTHON),
        ("py", block(CPP) + block(PYTHON, "py") + block(CPP), PYTHON),
        ("json", block('{"tour": [1, 2, 3, 4]}\n', "json") + block("[1]\n", "json"), '{"tour": [1, 2, 3, 4]}\n'),
        ("json", block("[1, 2, 3]\n", "json") + block("[3, 2]\n", "JSON"), "[3, 2]\n"),
        (".zig", block("const a = 1;\n", "zig") + block("a long sample of the output\n", ""), "const a = 1;\n"),
        ("cpp", "```cpp int main() {}```", "int main() {}\n"),
        ("cpp", '```cpp\nint main() { puts("```"); }```', 'int main() { puts("```"); }\n'),
        ("py", f"```py\n{PYTHON}# END```\nRun:\n{block('python a.py' + chr(10), '')}", f"{PYTHON}# END\n"),
        ("py", block(PYTHON, "py") + block("class Solution:\n    def solve(self): ...\n", "py"), PYTHON),
        ("py", block(PYTHON, "py") + block('class Solution:\n  def solve(self):\n    """Solve."""\n', "py"), PYTHON),
        ("py", block(PYTHON, "py") + block(f'NOTE = """\n{PYTHON}"""\n', "py"), PYTHON),
        ("py", f"```python import os\n{PYTHON}```", f"import os\n{PYTHON}"),
        ("py", f"N = 3\n{PYTHON}```\nIt is fast.", f"N = 3\n{PYTHON}"),
        ("json", '```json {"a":\n1}\n```', '{"a":\n1}\n'),
        ("patch", f"```diff {PATCH}```", PATCH),
        ("cpp", block(READER) + "A generator:\n" + block(CPP), READER),
        ("cpp", block(READER + "int unused;\n" * 99) + "Simpler:\n" + block(READER), READER),
        ("cpp", "```cpp\nint main() { putchar('\\n');}``` It is fast.", "int main() { putchar('\\n');}\n"),
        ("cpp", f"```cpp\n{CPP}// it's done```<|im_end|>", f"{CPP}// it's done\n"),
        ("cpp", f"```cpp\n{CPP}#endif```\nRun:\n" + block("g++ a.cpp\n", "bash"), f"{CPP}#endif\n"),
        ("cpp", f"/*\nGreedy.\n*/\n{CPP}```\nIt is fast.", f"/*\nGreedy.\n*/\n{CPP}"),
        ("cpp", "int main() {}\n```", "int main() {}\n"),
        ("patch", block(PATCH, "diff").replace("\n", "\r\n"), PATCH),
    ],
)
def test_chooses_the_block_in_the_problems_language(language, completion, code):
    assert find_code(completion, language) == code


@pytest.mark.parametrize(
    ("completion", "status"),
    [
        *((blank, Status.EMPTY) for blank in ("", " \n", None, [], block(""), "```", "<think>a</think>\n")),
        (f"<think>{block(CPP)}</think>", Status.EMPTY),
        (block("print(3)\n", "python"), Status.EMPTY),
        ([reply(None, reasoning_content=block(CPP))], Status.EMPTY),
        ([{"role": "user", "content": block(CPP)}], Status.EMPTY),
        (f"<think>{block(CPP)}", Status.TRUNCATED),
        (f"<think>a</think>{block(CPP)}\n<think>But", Status.TRUNCATED),
        (f"```cpp\n{CPP}", Status.TRUNCATED),
        (f"{block(DRAFT)}Corrected:\n```cpp\n{CPP}", Status.TRUNCATED),
        (f"{block(DRAFT)}Corrected:\n```cpp", Status.TRUNCATED),
        (f"{block(DRAFT)}Corrected:\n```\nint", Status.TRUNCATED),
        (f"{block(DRAFT)}Corrected: ```cpp", Status.TRUNCATED),
        (f"{block(DRAFT)}```\n{CPP}", Status.TRUNCATED),
        (f"{block(DRAFT)}Now I use ```cpp\n// a better way", Status.TRUNCATED),
        (f"{block(DRAFT)}Let me check <think>\nBut", Status.TRUNCATED),
        (f"I start to <think> about it\n{block(DRAFT)}", Status.TRUNCATED),
        (f"```cpp\n{CPP}// no ``` here", Status.TRUNCATED),
        (f"```cpp\n{CPP}// ends with ```\nint f(", Status.TRUNCATED),
        (f'```cpp\n{CPP}auto text = "``` And', Status.TRUNCATED),
        ("```cpp #include <cstdio>", Status.TRUNCATED),
        (f"````markdown\n```cpp\n{CPP}", Status.TRUNCATED),
        (f"Plan.\n<answer>\n```cpp\n{CPP}", Status.TRUNCATED),
        (block(f"{CPP}// \ud83d\n"), Status.UNENCODABLE),
        (block(f"{CPP}\0\n"), Status.UNENCODABLE),
        (block(CPP).encode().replace(b"3", b"\xff"), Status.UNENCODABLE),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_says_why_there_is_no_code(completion, status):
    with pytest.raises(NoCode) as raised:
        find_code(completion)
    assert raised.value.status is status


def test_thinking_that_the_prompt_opened_must_be_closed():
    with pytest.raises(NoCode, match="cut off"):
        find_code(block(DRAFT), starts_in_thinking=True)
    for completion in (f"{block(DRAFT)}</think>{CPP}", reply(CPP, reasoning_content="a")):
        assert find_code(completion, starts_in_thinking=True) == CPP


@pytest.mark.parametrize("completion", [3, [101, 102], [CPP], {"text": CPP}])
def test_refuses_what_is_no_completion(completion):
    with pytest.raises(TypeError, match="text, a chat message or a list"):
        find_code(completion)


PIECES = ["```", "```cpp", "~~~", "\n", "\r\n", " ", '"', '"""', "'", 'R"(', "<think>", "</think>", "main()", "#", "\\"]
PIECES += ["<answer>", "</answer>", "/*", "def f(", "main(){", "a <think> "]


@given(st.lists(st.sampled_from([*PIECES, "import os", "--- a", "+", "\ud83d", "\0"])).map("".join))
def test_any_text_gives_code_that_can_be_submitted_or_no_code(text):
    for language in ("cpp", "py", "patch", "json"):
        try:
            code = find_code(text, language)
        except NoCode:
            continue
        assert code.encode().strip() and "\0" not in code


@pytest.mark.long
@pytest.mark.timeout(120)  # quadratic time would need hours for one of these
@pytest.mark.parametrize("language", ["cpp", "py", "patch"])
def test_hostile_text_takes_linear_time(language):
    for piece in (*PIECES, "`", "`` ", "```\n", '"\\', "main ", "main(", "import a,", "x<think>", "\n\n#"):
        run = piece * (1_000_000 // len(piece))
        for text in (run, f"import a\n{run}!", f'{block("a" + chr(10), "")}```\nR"()" """ """{run}!```\n```'):
            with contextlib.suppress(NoCode):
                assert len(find_code(text, language)) <= len(text) + 1
