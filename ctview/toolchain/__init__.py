"""Knowledge of compilers and build tools: their command lines and the files that they write.

From a build rule to a compile:
- `build_commands` splits a rule's shell line into commands. `shell` does so for a line of a log.
- `command` groups a compiler's arguments into options and inputs.
- `compile` makes a `Compile` for each source file, using the suffixes in `languages`.
- `forced_includes` finds a compile's `-include` headers.

The files of a build:
- `database` reads and writes compile_commands.json.
- `ninja` reads build.ninja and ninja's logs, `depfile` the output of `-MD`, and `build_rules` the
  inputs of each rule. `fortran_modules` finds the dependencies between Fortran sources.
- `quoting` escapes text for CMake and make.

Running tools:
- `programs` searches PATH, and `ninja_call` finds the ninja command behind `cmake --build`.
- `tool_queries` runs queries such as `--version`, which `write_limit` keeps from writing files.
- `preload` builds libraries for LD_PRELOAD.
"""
