# Add to .gitlab-ci.yml, and set the variable EXLONG_GEN_WHEEL to the URL or path of a wheel.
exceptional-tests:
  image: maven:3.9-eclipse-temurin-21
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - apt-get update -q && apt-get install -qy git jq python3-venv
    - python3 -m venv /opt/exlong-gen && /opt/exlong-gen/bin/pip install "$EXLONG_GEN_WHEEL"
  script:
    - /opt/exlong-gen/bin/exlong-gen suite --check --since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --sarif exlong-gen.sarif
  after_script:
    # A merge request shows findings in Code Quality's format.
    - |
      jq '[.runs[0].results | to_entries[] | .key as $n | .value | .locations[0].physicalLocation as $at | {
        check_name: .ruleId,
        description: .message.text,
        severity: (if .level == "error" then "major" else "info" end),
        fingerprint: "\($at.artifactLocation.uri):\($at.region.startLine):\($n)",
        location: {path: $at.artifactLocation.uri, lines: {begin: $at.region.startLine}}
      }]' exlong-gen.sarif > code-quality.json
  artifacts:
    when: always
    paths: [exlong-gen.sarif]
    reports:
      codequality: code-quality.json
