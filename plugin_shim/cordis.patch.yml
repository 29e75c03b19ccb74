- insert:
    - id: dsh-sidecar
      name: dsh-sidecar
      config: {}
