config: |
  [permission_presets.own]
  fs_read = ["."]
  [modes.own]
  preset = "own"
  [tenants.acme]

cases:
  - name: a session in a subfolder reads the repository and writes the subfolder
    workspace: /repo/web
    repository: /repo
    calls:
      - {read: ../util/a, want: allow}
      - {read: /repo-old/a, want: permission}
      - {write: ../util/a, want: permission, says: request_permissions}
      - {run: make, want: allow, walls: "read /repo; write /repo/web"}

  - name: read-only reads the repository too
    workspace: /repo/web
    repository: /repo
    given: {permission: read-only}
    calls:
      - {run: make, want: allow, walls: "read /repo"}

  - name: a grant of the top makes the repository writable
    workspace: /repo/web
    repository: /repo
    given: {grants: [{write: /repo}]}
    calls:
      - {run: make, want: allow, walls: "read /repo; write /repo"}

  - name: a posture that limits reading still does
    workspace: /repo/web
    repository: /repo
    given: {posture: own}
    calls:
      - {read: ../util/a, want: posture}

  - name: turning the setting off holds at once
    workspace: /repo/web
    repository: /repo
    reload: |
      [sandbox]
      enclosing_repository = false
    calls:
      - {read: ../util/a, want: permission}
      - {run: make, want: allow, walls: "read /repo/web; write /repo/web"}

  - name: relative prohibitions start at the top too, unless that would hide the workspace
    workspace: /repo/web
    repository: /repo
    given: {prohibit: {paths: ["**/.env", "keys", "web"]}}
    calls:
      - {read: ../.env, want: prohibition}
      - {read: ../api/.env, want: prohibition}
      - {read: ../keys/a, want: prohibition}
      - {read: keys/a, want: prohibition}
      - {read: a, want: allow}
      - {run: make, want: allow, walls: "read /repo; write /repo/web; denied /repo/**/.env /repo/keys /repo/web/keys /repo/web/web"}

  - name: no other tenant reads above its workspace
    tenant: acme
    workspace: /repo/web
    repository: /repo
    calls:
      - {read: ../util/a, want: tenant-ceiling}
