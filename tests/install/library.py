"""Installs the C++ library from build/, and builds programs against it as a user would."""

import subprocess

from pages import ROOT, programs, snippets


def run(*command, text=""):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def install(folder):
    """Gives the prefix, which is moved after installing, as a package manager would move it."""
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "staging")
    return (folder / "staging").rename(folder / "prefix")


def build_project(source, folder, prefix, *options):
    run("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    run("cmake", "--build", folder)
    return folder


def run_cpp_snippets(pages, folder, prefix):
    """Builds a manual's programs with its own CMake lines, and runs them in order in one folder."""
    (find, link), *_ = (s.splitlines() for page in pages for s in snippets(page, "cmake"))
    sources = [source for page in pages for source in programs(page, "cpp")]
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(manual CXX)", find]
    for i, source in enumerate(sources):
        (folder / f"p{i}.cpp").write_text(source)
        lines += [f"add_executable(p{i} p{i}.cpp)", link.replace("my_program", f"p{i}")]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    build_project(folder, folder, prefix)
    return [run("env", "-C", folder, f"./p{i}") for i in range(len(sources))]
