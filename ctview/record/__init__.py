"""Turns a running process, or a command that ctview starts, into a profile that grows over time.

`ctview record -- make` goes through these steps. The names are modules of this package.
1. `start` starts the command. Before that:
   - `clang_options` enables Clang's -ftime-trace, and keeps the traces from filling the disk. It
     does so only if `plain_build` finds that the option cannot affect the build (with the help of
     `ninja_steps`, `harmless_options` and `clang_identity`), or on request (`forced_tracing`).
   - `earlier_state` notes the modification times of the files.
2. `command_session` and `session` sample the command's processes, using `ctview.live`. Meanwhile
   `clang_traces` collects the traces, and `machine_speed` times a reference workload.
3. `finishing` runs after the build. It finds exit statuses (`job_status`), the include graph
   (`includes`), missing traces (`traced_compile`), hashes of each compile's inputs
   (`fingerprints`), object files that were not rebuilt (`old_objects`), duplicate compiles
   (`repeated_compiles`), the critical path (`job_order`) and why each job ran (`rebuild_causes`).
4. `outputs` saves the profile.

`attach` watches an existing process instead. `feed` defines how the TUI reads a growing profile.
"""
