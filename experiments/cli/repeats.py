"""Commands that refuse a repeated option, where Click would keep only its last value."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand


class OnceEach(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(
                    f"{option.opts[0]} is given {count} times, and takes one value; keep one, and "
                    "run the command again for each other"
                )
        return super().parse_args(ctx, args)
