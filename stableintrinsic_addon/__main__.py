import os
import sys

from .cli import main

code = main(sys.argv[1:])
sys.stdout.flush()
os._exit(code)  # the bpy 4.2 module crashes as the interpreter ends, which would spoil the exit code
