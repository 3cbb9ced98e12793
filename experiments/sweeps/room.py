"""Where a sweep's trials will run, and so how much memory each may be planned for."""

from contextlib import ExitStack
from functools import cached_property

from feint.experiments.runs.display import Display
from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.settings import Settings
from feint.solver.core.units import IDLE_BYTES
from feint.solver.observer.model import ObserverGame


class Room:
    """This machine, or a cluster, which is joined when first needed and left with `stack`."""

    def __init__(self, common: Settings, display: Display, stack: ExitStack) -> None:
        self._common, self._display, self._stack = common, display, stack

    @cached_property
    def node_ram(self) -> int | None:
        """What the cluster's largest node has for a game, or None if trials run on this machine."""
        address, threads = self._common.address, self._common.threads or 1
        if address is None or self._common.workers == 0:
            return None
        from feint.cluster import autoscaling, joining, resources

        self._stack.enter_context(joining.joined_ray(address))
        if not resources.room_for(threads):
            autoscaling.grow(1, threads, False, self._display.tell, lambda: False)
        if not resources.room_for(threads):
            raise InputError(
                f"--address: no node of the cluster has {threads} CPU{'s' * (threads > 1)} for a "
                "trial, and none was added; start one, or see `ray status`"
            )
        return max(resources.largest_memory(threads) - IDLE_BYTES, 1)

    def planned(self, game: Game, settings: Settings) -> Settings:
        """The settings to size a trial with. Sizing builds an observer game's tables here."""
        if self.node_ram is None or settings.max_ram:
            return settings
        ram = self.node_ram
        if isinstance(game, ObserverGame) and game.outline().bytes > settings.ram:
            ram = min(ram, settings.ram)
        return settings.model_copy(update={"max_ram": ram})
