name: exlong-gen check
description: Fails a pull request that adds a Java exceptional path which no test asserts
branding:
  icon: check-circle
  color: green

inputs:
  since:
    description: >-
      Only targets added or changed since this revision count. By default it is the pull request's base branch, or the
      commit before a push. With `all`, every target counts.
    default: ""
  project:
    description: The project's folder
    default: .
  args:
    description: Further arguments for `exlong-gen suite --check`, one on each line
    default: ""
  wheel:
    description: The path or URL of a wheel to install. Without one, the action's own source is compiled once and cached.
    default: ""
  upload-sarif:
    description: Also send the findings to code scanning, which needs the permission `security-events`
    default: "false"

outputs:
  sarif:
    description: The path of the SARIF file
    value: ${{ steps.check.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: source
      if: inputs.wheel == ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/.github/action/install.sh" key

    - id: cache
      if: inputs.wheel == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/exlong-gen/wheels
        key: exlong-gen-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.key }}

    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/install.sh" install

    # At once, since a job that fails its check saves no cache at its end.
    - if: inputs.wheel == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/exlong-gen/wheels
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - id: check
      shell: bash
      env:
        SINCE: ${{ inputs.since }}
        BEFORE: ${{ github.event.merge_group.base_sha || github.event.before }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        PROJECT: ${{ inputs.project }}
        ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/check.sh"

    - if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.check.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.check.outputs.sarif }}
        category: exlong-gen
