"""Downloads checkpoints from huggingface.co into `HF_HOME`."""

from contextlib import suppress
from pathlib import Path

from lymph_tf.errors import InputError
from lymph_tf.store.layouts import CONFIG, PREPROCESSOR, read_config

CHECKPOINTS = ("model.safetensors", "pytorch_model.bin")


def download(hub_id: str, revision: str | None, *, configs: bool, gated: bool = False) -> Path:
    """Return a model's checkpoint, with its `configs` of the same revision beside it if asked.

    What has been downloaded before is used without asking the hub, so a model never changes
    between two runs.
    """
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        checkpoint = _checkpoint(hub_id, revision)
        if configs:
            _configs(hub_id, checkpoint.parent)
        return checkpoint
    except Exception as error:  # the hub client raises its HTTP library's errors too
        cause = f"{hub_id}: cannot be downloaded from huggingface.co ({type(error).__name__})."
        if revision:
            cause += f" Check that it has the revision {revision}."
        access = (
            f"ask for access at https://huggingface.co/{hub_id}, make a read token at "
            "https://huggingface.co/settings/tokens, and put it in the environment as HF_TOKEN."
        )
        if gated or isinstance(error, GatedRepoError):
            cause += f" The model is gated: {access}"
        elif isinstance(error, RepositoryNotFoundError):
            cause += f" Check its spelling. If it is private or gated, {access}"
        raise InputError(
            f"{cause} Without internet, run `lymph-tf fetch` on a machine that has it and share "
            "its HF_HOME, or give a local copy with --set model.weights=FILE."
        ) from error


def revision_of(checkpoint: Path) -> str | None:
    """Return the commit of a checkpoint that lies in the hub's cache, and None for any other."""
    if checkpoint.parent.parent.name == "snapshots":
        return checkpoint.parent.name
    return None


def _checkpoint(hub_id: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    for name in CHECKPOINTS:
        if isinstance(cached := try_to_load_from_cache(hub_id, name, revision=revision), str):
            return Path(cached)
    preferred, older = CHECKPOINTS
    try:
        return Path(hf_hub_download(hub_id, preferred, revision=revision))
    except RemoteEntryNotFoundError:
        return Path(hf_hub_download(hub_id, older, revision=revision))


def _configs(hub_id: str, snapshot: Path) -> None:
    """Fetch what is missing. Whether the checkpoint can do without is for its reader to say."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    for name in (CONFIG, PREPROCESSOR):
        # The cache also remembers that a revision has no such file.
        if try_to_load_from_cache(hub_id, name, revision=snapshot.name) is None:
            with suppress(EntryNotFoundError):
                hf_hub_download(hub_id, name, revision=snapshot.name)
        if name == CONFIG and "pretrained_cfg" in read_config(snapshot / CONFIG):
            return  # timm keeps everything in the one file
