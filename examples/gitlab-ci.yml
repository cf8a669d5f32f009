# Copy to .gitlab-ci.yml, and gitlab-cells.yml to the same folder. Set the CI/CD variable OPMATRIX to a wheel's URL
# or a git URL: the bare name on an index is not ours.
stages: [plan, qualify]

plan:
  stage: plan
  image: python:3.11
  variables:
    SHARDS: "1"
  script:
    - pip install "$OPMATRIX"
    - opmatrix jobs --shards "$SHARDS" > jobs.json
    # GitLab cannot read a job matrix from a file, so the matrix goes into a pipeline of its own. JSON is YAML.
    - 'printf ".jobs: &jobs %s\n" "$(cat jobs.json)" | cat - gitlab-cells.yml > pipeline.yml'
  artifacts:
    paths: [pipeline.yml]

qualify:
  stage: qualify
  trigger:
    include:
      - artifact: pipeline.yml
        job: plan
    strategy: depend
