"""The method `save`, for the results that have a policy."""

import os


class Saveable:
    """A base class for `Solution`, `POMDPSolution` and `Learning`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a file, which `load_policy`, `evaluate` and `--policy` read.

        A file of that name is replaced only once the new one is complete.

        Args:
            path: Its extension gives the format. `.json`, `.csv`, `.tsv` and `.parquet` hold the
                whole result, as the commands write it. `.npz` is compact, and has only the policy.

        Raises:
            SpecError: If the extension is none of those, or the file cannot be written.
        """
        # This is the one import that goes up the layers, and pyproject.toml exempts it. Users look
        # for `save` on a result, but writing one takes all of `report`, which is built on results.
        from mdpkit.report.saving import save_result

        save_result(self, path)
