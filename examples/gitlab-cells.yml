# The pipeline that gitlab-ci.yml starts, once it has put the list of jobs above these lines.
stages: [run, gate]

cell:
  stage: run
  # A runner with this tag gives its containers the devices and mounts listed in github-actions.yml.
  tags: [ascend]
  # 910b is for Atlas A2. The other chips are a3, 310p, 910 and 950.
  image: ascendai/cann:${cann_tag}-910b-ubuntu22.04-py3.11
  parallel:
    matrix: *jobs
  script:
    - python3 -m venv /opt/opmatrix && /opt/opmatrix/bin/pip install "$OPMATRIX"
    - /opt/opmatrix/bin/opmatrix run --device npu --cell "$cell" --shard "$shard"
  artifacts:
    when: always
    paths: [reports/runs]

gate:
  stage: gate
  when: always
  image: python:3.11
  script:
    - pip install "$OPMATRIX"
    - opmatrix report reports/runs/*
    - opmatrix gate
  artifacts:
    when: always
    paths: [reports]
    reports:
      junit: reports/latest/gate.xml
