# skillpack --config skillpack.yaml
# Only `sources` is needed. Paths count from this file, and a running server follows edits to it.

poll: 60s
timeout: 120s
mode: tolerant
catalog_budget: 4000

# A later source wins a contested name. The other skill stays reachable as SOURCE/NAME.
sources:
  # Someone else's skills: a few of them, at a tag.
  - name: community
    url: https://git.example.com/community/skills
    ref: v1.4.0
    include: ["pdf-*"]
    exclude: [pdf-legacy]
    optional: true # The server is ready without it.

  - name: vendor
    url: https://downloads.example.com/vendor/skills.tar.gz
    poll: 1h
    optional: true

  - name: org
    url: https://git.example.com/platform/skills
    ref: main
    token_env: ORG_TOKEN
    gate: strict # Refuse a commit in which doctor finds an error, and keep the last good one.
    run_scripts: false

  - name: runbooks
    url: https://git.example.com/sre/handbook
    path: agents
    link_roots: [diagrams] # Symlinks may leave `path` for this folder.
    token_file: runbooks.token # Read again at each sync.
    allowed_signers: allowed_signers
    groups: [sre] # Nobody else can tell that it exists.
    max_stale: 1d # Withdraw it rather than serve an older copy.
    optional: true

auth:
  tokens:
    - {name: agents, token_env: AGENTS_KEY}
    - {name: on-call, token_env: ON_CALL_KEY, groups: [sre]}
    - {name: monitoring, token_env: MONITORING_KEY, admin: true}
  oidc:
    issuer: https://id.example.com
    audience: skillpack
    groups_claim: groups
    admin_groups: [platform]
    resource: https://skills.example.com/mcp
    scopes: [skills:read] # Clients ask for these, and a token must have them.

history:
  keep: 20
  max_age: 90d

limits:
  download_size: 1GB
  unpacked_size: 2GB
  file_size: 50MB
  memory: 2GB

# Other MCP servers to offer tools from, in the usual mcpServers form.
upstreams: {}
