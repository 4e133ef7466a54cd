# A tag such as v0.2.0 publishes the image, and attaches the wheel and the chart to a release.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  e2e:
    uses: ./.github/workflows/e2e.yaml
  publish:
    needs: [test, e2e]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    env:
      # Set in the repository's settings, with the secrets REGISTRY_USER and REGISTRY_PASSWORD.
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Build the wheel and the chart
        run: |
          : "${IMAGE:?set the variable IMAGE, such as registry.example.com/team/maar}"
          pip install --constraint constraints.txt build
          python -m build
          sed -i "s|^  repository: maar$|  repository: $IMAGE|" charts/maar/values.yaml
          helm package charts/maar --destination dist
          version=${GITHUB_REF_NAME#v}
          # These fail unless the tag is the version of both.
          ls "dist/maar-$version-py3-none-any.whl" "dist/maar-$version.tgz"

      - name: Build and push the image
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .

      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        # The notes are the changelog's top section.
        run: |
          awk '/^## /{section++} section == 1' CHANGELOG.md > "$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file "$RUNNER_TEMP/notes.md"
