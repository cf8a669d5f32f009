"""Run by path, in a cell's own Python: `launch.py JSON_PATHS MODULE ARGUMENT...` calls the module's `main`."""

import faulthandler
import gc
import importlib
import json
import resource
import sys

if __name__ == "__main__":
    faulthandler.enable()
    # Each crash would otherwise write a core file of gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ours, *tools = json.loads(sys.argv[1])
    # Test tools go last, so that the cell's own packages always win.
    sys.path[:] = [ours, *sys.path[1:], *tools]
    module, arguments = sys.argv[2], [json.loads(argument) for argument in sys.argv[3:]]
    del sys.argv[1:]
    # Importing torch makes no garbage worth the collector's repeated walks.
    gc.disable()
    main = importlib.import_module(module).main
    gc.freeze()
    gc.enable()
    main(*arguments)
