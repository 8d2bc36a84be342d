# Publishes the image and the chart to the repository owner's GitHub Container Registry, and the wheel as a release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 180  # The arm64 image compiles its kernels under emulation.
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Check the tag and name the packages
        run: |
          version=$(sed -n 's/^appVersion: //p' charts/podberth/Chart.yaml)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but the chart's appVersion is $version." >&2
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >> "$GITHUB_ENV"
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - name: Build the wheel
        run: |
          HATCH_BUILD_NO_HOOKS=1 pip wheel --no-deps --wheel-dir dist .
          test -e "dist/podberth-$VERSION-py3-none-any.whl"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish the image
        run: >-
          docker buildx build --push --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION"
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - uses: azure/setup-helm@v4
      - name: Publish the chart, with that image as its default
        env:
          TOKEN: ${{ github.token }}
        run: |
          sed -i -e "s|^  repository: podberth$|  repository: $IMAGE|" -e '/# The name that .make image. gives/d' \
            charts/podberth/values.yaml
          grep -qxF "  repository: $IMAGE" charts/podberth/values.yaml
          helm package charts/podberth --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm push dist/podberth-*.tgz "$CHARTS"
      - name: Publish the wheel and the chart as a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
