FROM python:3.13.11-slim-trixie AS build
# Add arrow or registry for those kinds of message.
ARG EXTRAS=fast,serve,s3
COPY . /source
RUN python -m venv /opt/streamlr \
    && /opt/streamlr/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.13.11-slim-trixie
COPY --from=build /opt/streamlr /opt/streamlr
# A new named volume takes its owner from the directory that it is mounted on.
RUN useradd --uid 10001 streamlr && install -d -o streamlr /checkpoints
ENV PATH=/opt/streamlr/bin:$PATH
USER 10001
ENTRYPOINT ["streamlr"]
