# Set the image and the source below, make secret.env from secret.env.example, and run: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - scaling.yaml

images:
  - name: skillpack
    newName: registry.example.com/platform/skillpack
    newTag: "1"

# Generated names change with their content, so an edit rolls the pods.
configMapGenerator:
  - name: skillpack
    literals:
      - SKILLPACK_SOURCES=https://git.example.com/platform/skills
      - SKILLPACK_POLL=30s
      - SKILLPACK_STATELESS=true
      - SKILLPACK_LOG_FORMAT=json

secretGenerator:
  - name: skillpack
    envs: [secret.env]
