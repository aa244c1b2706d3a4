"""Prints the numbers that a program gives to wandb, so that Regatta reads them as metrics.

Python imports this module at startup. It patches wandb only when the program imports that.
"""

import atexit
import functools
import importlib.machinery
import importlib.util
import json
import math
import numbers
import os
import sys

printed_values = {}


def flatten_numbers(data, prefix=""):
    """Yields the name and the value of each number, with nested keys joined by dots as in W&B."""
    for key in data.keys():
        name, value = f"{prefix}{key}", data[key]
        if name.startswith("_"):
            continue
        if hasattr(type(value), "keys"):
            yield from flatten_numbers(value, name + ".")
            continue
        if hasattr(value, "item") and all(size == 1 for size in getattr(value, "shape", [0])):
            value = value.item()
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            yield name, value if math.isfinite(value) else str(value)


def print_numbers(data, only_changed=False):
    try:
        values = dict(flatten_numbers(data))
        if only_changed:
            values = {name: value for name, value in values.items() if printed_values.get(name) != value}
        if values:
            printed_values.update(values)
            # One write to the descriptor bypasses wandb's capture of sys.stdout, and is not split by other output.
            os.write(1, f"wandb.log {json.dumps(values, default=float)}\n".encode())
    except Exception as error:  # Training must go on.
        print(f"regatta: cannot print the values given to wandb: {error!r}", file=sys.stderr)


def wrap_log(log, data_index):
    @functools.wraps(log)
    def log_and_print(*args, **kwargs):
        result = log(*args, **kwargs)
        print_numbers(args[data_index] if len(args) > data_index else kwargs.get("data", {}))
        return result

    return log_and_print


def patch_wandb(wandb):
    run_class, init = wandb.sdk.wandb_run.Run, wandb.init
    run_class.log = wrap_log(run_class.log, 1)

    @functools.wraps(init)
    def init_and_patch(*args, **kwargs):
        run = init(*args, **kwargs)
        finish = run.finish
        if "log" in vars(run):  # A disabled run replaces the method.
            wandb.log = run.log = wrap_log(run.log, 0)

        def print_summary():
            if wandb.run is run:
                print_numbers(run.summary, only_changed=True)

        def print_and_finish(*args, **kwargs):
            print_summary()
            atexit.unregister(print_summary)
            return finish(*args, **kwargs)

        run.finish = print_and_finish
        atexit.register(print_summary)  # It runs before the handler that init has registered.
        return run

    wandb.init = init_and_patch


class WandbFinder:
    """Finds wandb as the other finders would, and patches it once it is loaded."""

    def find_spec(self, name, path=None, target=None):
        if name != "wandb":
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            exec_module = spec.loader.exec_module

            def exec_and_patch(module):
                exec_module(module)
                if hasattr(module, "sdk"):
                    patch_wandb(module)

            spec.loader.exec_module = exec_and_patch
        return spec


def run_shadowed_module():
    """Runs the sitecustomize that Python would have imported without this one."""
    directory = os.path.dirname(os.path.abspath(__file__))
    spec = importlib.machinery.PathFinder.find_spec(__name__, [path for path in sys.path if os.path.abspath(path) != directory])
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, WandbFinder())
run_shadowed_module()
