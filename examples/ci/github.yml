# Save as .github/workflows/exceptional-tests.yml, and put this project's repository and commit for OWNER/REPO@COMMIT.
name: Exceptional tests
on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: 21
          cache: maven
      - uses: OWNER/REPO@COMMIT
