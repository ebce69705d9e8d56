"""`garblegate plugins`."""

from rich import box
from rich.console import Console
from rich.table import Table

from garblegate.detectors.hooks import installed_plugins


def run() -> bool:
    """Returns whether all of them loaded."""
    manager, installed = installed_plugins()
    table = Table("Plugin", "From", "Adds", box=box.SIMPLE_HEAD)
    for name, plugin in installed.items():
        package = f"{plugin.entry.dist.name} {plugin.entry.dist.version}" if plugin.entry.dist else ""
        hooks = [] if plugin.error else manager.get_hookcallers(manager.get_plugin(name)) or []
        adds = ", ".join(hook.name.removeprefix("garblegate_") for hook in hooks)
        table.add_row(name, package, f"failed to load: {plugin.error}" if plugin.error else adds)
    Console(markup=False, highlight=False).print(table)
    return not any(plugin.error for plugin in installed.values())
