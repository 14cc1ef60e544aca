"""The `onnxsat` command of an installed wheel, which turns into the program itself."""

import os
import signal
import sys

from onnxsat._program import OnnxsatError, find_program, program_environment


def main() -> int:
    try:
        program = find_program()
    except OnnxsatError as error:
        print(f"onnxsat: {error}", file=sys.stderr)
        return error.exit_status
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, ["onnxsat", *sys.argv[1:]], program_environment())


if __name__ == "__main__":
    sys.exit(main())
