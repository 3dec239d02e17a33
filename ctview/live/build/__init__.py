"""Starts a command and follows the processes of a running build.

Starting the command:
- `child` forks the `keeper`, a helper process that is the command's parent. The keeper uses
  `launch` to start the command, stopped at its first instruction.
- `pseudo_terminal` and `captured_output` hold its output while ctview has the screen. Without
  them, `signals` forwards signals to it.

Following a build:
- `processes` scans /proc for processes, and keeps a `process.Process` for each. `job_log` can add
  reports from an LD_PRELOAD library, which `log_library` builds.
- `commands` classifies each process by its command line.
- `missed_work` estimates what happened between two scans.
- `jobs` groups the processes into compiles, links and other jobs.
- `build` drives all this at the rate that `pacing` allows, and writes the jobs into a profile.
"""
