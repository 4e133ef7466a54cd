FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/maar \
    && /opt/maar/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
COPY --from=build /opt/maar /opt/maar
ENV PATH=/opt/maar/bin:$PATH
USER 65532:65532
ENTRYPOINT ["maar"]
