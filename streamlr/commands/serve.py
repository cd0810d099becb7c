"""`streamlr serve`: predictions over HTTP."""

from streamlr.listening import listen
from streamlr.predictor import Predictor
from streamlr.serve.app import App, AppOptions
from streamlr.serve.server import serve
from streamlr.settings.serve import ServeSettings


def run(settings: ServeSettings) -> None:
    follow = settings.checkpoint is None
    predictor = Predictor.load(
        settings.checkpoints, checkpoint=settings.checkpoint, follow=follow, wait=follow
    )
    with predictor, listen(settings.host, settings.port) as listener:
        serve(App(predictor, settings.options(AppOptions)), listener)
