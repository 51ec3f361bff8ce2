"""Whatever a user asks to have translated, as features that fit the model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .corpus.features import as_features, feature_files, find_clips
from .corpus.profile import Profile
from .errors import InputError
from .video.inputs import Video, find_videos, is_video

if TYPE_CHECKING:
    from .video.extractor import Extractor


class Clip(NamedTuple):
    id: str
    origin: str  # for messages
    read: Callable[[], np.ndarray]
    extractor: dict[str, Any] | None = None


class ClipReader:
    def __init__(self, profile: Profile, extractor_folder: str | None = None, device: str | None = None) -> None:
        self.profile, self.extractor_folder, self.device = profile, extractor_folder, device

    def find(self, inputs: Any) -> list[Clip]:
        """`inputs` is a path, an array or a tensor; a list of those; or a mapping from ids to arrays."""
        if isinstance(inputs, str | PathLike) or hasattr(inputs, "shape"):
            inputs = [inputs]
        named: Iterable[tuple[Any, Any]] = inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs)
        clips: list[Clip] = []
        for name, value in named:
            if not isinstance(value, str | PathLike):
                clips.append(Clip(str(name), f"clip {name}", partial(as_features, value, f"clip {name}")))
            elif isinstance(inputs, Mapping):
                clips.append(self.find_one(value)._replace(id=str(name)))
            else:
                clips += self._in_path(Path(value))
        return clips

    def find_one(self, path: str | PathLike[str]) -> Clip:
        clips = list(self._in_path(Path(path))) if path else []
        if len(clips) != 1:
            raise InputError(f"'{path}' holds {len(clips)} clips where one is expected; give the path of one clip")
        return clips[0]

    def read(self, clip: Clip) -> np.ndarray:
        """Its normalised features."""
        features = clip.read()
        self.profile.check_features(clip.origin, features.shape[1], clip.extractor)
        return self.profile.normalize(features)

    def _in_path(self, path: Path) -> Iterator[Clip]:
        has_features = any(feature_files(path)) if path.is_dir() else not is_video(path)
        sources = find_clips([path]) if has_features else []
        yield from (Clip(source.id, source.origin, source.read, source.extractor) for source in sources)
        # Beside poses or features, videos are only their raw material, unless the model reads videos.
        if not sources or (path.is_dir() and self.profile.extractor):
            known = {Path(source.id).name for source in sources}
            videos = [video for video in find_videos([path]) if video.id not in known]
            if not sources and not videos:
                raise InputError(f"{path} holds no features, poses or videos; check the path")
            yield from map(self._from_video, videos)

    def _from_video(self, video: Video) -> Clip:
        if not self.profile.extractor:
            raise InputError(
                f"{video.path} is a video, but this model was not trained on features from `ipslt extract`; "
                "give it features or poses of the kind that it was trained on"
            )
        origin = str(video.path)
        return Clip(video.id, origin, lambda: as_features(self.extractor.features(video), origin))

    @cached_property
    def extractor(self) -> "Extractor":
        from .video.extractor import Extractor

        assert self.profile.extractor
        return Extractor.from_identity(self.profile.extractor, self.extractor_folder, self.device)
