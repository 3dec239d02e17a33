"""Turns a running process, or a command that ctview starts, into a profile that grows over time.

`ctview record -- make` goes through these steps:
1. `start` starts the command. Before that, `clang_options` enables Clang's -ftime-trace if
   `plain_build` finds that safe (with `ninja_steps`, `harmless_options` and `clang_identity`) or
   the user forces it (`forced_tracing`), and guards the disk space. `earlier_state` notes
   the file times before the build.
2. `command_session` and `session` follow the command, using `ctview.live`. Meanwhile
   `clang_traces` collects traces, and `machine_speed` times a reference workload.
3. `finishing` runs after the build. It gets exit statuses (`job_status`), the include graph
   (`includes`), missing traces (`traced_compile`), `fingerprints`, `old_objects`,
   `repeated_compiles`, the critical path (`job_order`) and `rebuild_causes`.
4. `outputs` saves the profile.

`attach` watches an existing process instead. `feed` is the interface that the TUI sees.
"""
