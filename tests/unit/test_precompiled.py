"""When the compiler uses precompiled headers, and how it repairs damaged ones."""

import asyncio

import pytest

from fjudge.errors import TransientError
from fjudge.sandbox import COMPILER
from fjudge.worker.executor import JobExecutor
from fjudge.worker.settings import ExecutorSettings
from fjudge_compiler import cpp, precompiled_headers


@pytest.mark.parametrize(
    ("source", "has_vector"),
    [
        ("#include <iostream>\n#include <vector>\n", True),
        ("// mine\r\n/* too */\n#include<iostream>\r\n\n#include <vector>", True),
        ("#include <iostream>\n", False),
        ("#include <iostream>\nint vector;\n#include <vector>", False),
        ("#include <iostream>\n// #include <vector>", False),
        ("#include <iostream>\n// goes on \\\n#include <vector>", False),
        ("#include <iostream>\n/*\n#include <vector>\n*/", False),
        ("#include <iostream>\n#if 0\n#include <vector>\n#endif", False),
        ("#define int long\n#include <iostream>\n#include <vector>", False),
    ],
)
def test_precompiled_vector_is_used_only_if_the_source_starts_by_including_it(source, has_vector):
    assert ("-I/precompiled/vector" in precompiled_headers.flags_for(source.encode())) == has_vector


def includes(headers):
    return "".join(f"#include <{header}>\n" for header in headers.split())


@pytest.mark.parametrize(
    ("source", "folder"),
    [
        (includes("iostream string algorithm numeric vector"), "algorithm"),
        (includes("iostream cmath vector algorithm"), "cmath"),
        (includes("iostream cmath vector algorithm random"), "random"),
        (includes("iostream vector") + "/** sorts */ #include <algorithm> // too\n", "algorithm"),
        (includes("iostream vector cmath"), "vector"),
        (includes("iostream algorithm cmath"), "any"),
        (includes("vector iostream algorithm"), "any"),
        (includes("iostream vector debug/vector algorithm"), "vector"),
        (includes("iostream vector") + "#define y1 z\n" + includes("algorithm cmath"), "vector"),
        (includes("iostream vector") + "#pragma GCC optimize(3)\n" + includes("algorithm"), "vector"),
        (includes("iostream vector") + "#include <map> #include <algorithm>\n", "vector"),
        (includes("iostream vector") + "#include <map> /*\n*/ #include <algorithm>\n", "vector"),
        (includes("iostream vector") + "#include <map> // \\ \n#include <algorithm>\n", "vector"),
        (includes("iostream vector") + "/* *\\\n/ int y1; /* */\n#include <algorithm>\n", "vector"),
    ],
)
def test_source_gets_no_precompiled_header_that_it_does_not_start_by_including(source, folder):
    assert precompiled_headers.flags_for(source.encode())[0] == f"-I/precompiled/{folder}"


async def test_headers_in_another_order_are_used_and_give_the_same_binary(tmp_path):
    source = includes("iostream random map algorithm vector") + (
        "int main() { std::vector<int> v(9); std::mt19937 r; std::shuffle(v.begin(), v.end(), r); std::cout << v[0]; }"
    )
    (tmp_path / "main.cpp").write_text(source)
    executor = JobExecutor.create(ExecutorSettings.read(), {}, tmp_path)
    await cpp.prepare(executor)

    async def build(*flags):
        binary = tmp_path / "binary"
        arguments = (*flags, "-H", "main.cpp", *cpp._LINK_FLAGS)
        command = cpp._command(arguments, {"main.cpp": tmp_path / "main.cpp"}, cpp._HELPER_LIMITS, binary)
        async with executor.pool.lease(1, short=True) as cores:
            report = await executor.sandbox.run(COMPILER, command, cores, cpp._build_mounts())
        assert report.clean
        return report.stderr, binary.read_bytes()

    headers_read, binary = await build(*precompiled_headers.flags_for(source.encode()))
    assert headers_read.startswith(b"! /precompiled/random/iostream.gch")
    assert binary == (await build())[1]


async def test_compilers_that_start_together_build_the_headers_once(tmp_path, monkeypatch):
    built = []

    async def precompile(text, product):
        built.append(text)
        await asyncio.sleep(0.01)
        product.write_text(text)

    monkeypatch.setenv("FJUDGE_CACHE", str(tmp_path / "cache"))
    compilers = [precompiled_headers.Headers("a recipe") for _ in range(2)]
    await asyncio.gather(*(each.ensure(precompile, tmp_path / str(n)) for n, each in enumerate(compilers)))
    assert len(built) == len(set(built)) > 0
    for each in compilers:
        each.check()


async def test_damaged_header_is_a_transient_error_and_is_rebuilt(tmp_path, monkeypatch):
    async def precompile(text, product):
        product.write_text(text)

    monkeypatch.setenv("FJUDGE_CACHE", str(tmp_path / "cache"))
    headers = precompiled_headers.Headers("a recipe")
    await headers.ensure(precompile, tmp_path)
    headers.check()
    (headers.folder / "any/iostream.gch").unlink()
    with pytest.raises(TransientError):
        headers.check()
    (headers.folder / "any/iostream.gch").write_text("junk")
    await headers.ensure(precompile, tmp_path)
    headers.check()
    assert (headers.folder / "any/iostream.gch").read_text() == "#include <iostream>\n"
