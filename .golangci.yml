version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    # Imports run one way. Each of the first rules names a layer, from the bottom
    # up, and keeps the layers below it from importing it. Tests are free.
    depguard:
      rules:
        plumbing:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/child, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/durable, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/wire, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/patch, desc: it is a layer above}
        files:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/registry, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/store, desc: it is a layer above}
        names:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/identity, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/control, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/config, desc: it is a layer above}
        transport:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store,identity,control,config}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/transport, desc: it is a layer above}
        ledger:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store,identity,control,config,transport}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/ledger, desc: it is a layer above}
        held:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store,identity,control,config,transport,ledger}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/outbox, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/courier, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/pool, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/workspace, desc: it is a layer above}
        mailbox:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store,identity,control,config,transport,ledger,outbox,courier,pool,workspace}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/mailbox, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/view, desc: it is a layer above}
        users:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store,identity,control,config,transport,ledger,outbox,courier,pool,workspace,mailbox,view}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/land, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/agent, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/service, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/doctor, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/top, desc: it is a layer above}
        daemon:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store,identity,control,config,transport,ledger,outbox,courier,pool,workspace,mailbox,view,land,agent,service,doctor,top}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/host, desc: it is a layer above}
        commands:
          files: ["!$test", "${base-path}/internal/{handoff,inert,retry,secret,toolconfig,child,check,attach,durable,wire,patch,registry,store,identity,control,config,transport,ledger,outbox,courier,pool,workspace,mailbox,view,land,agent,service,doctor,top}/**", "${base-path}/host/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/cli, desc: it is a layer above}
        # The domain does no I/O.
        domain:
          files: ["!$test", "${base-path}/internal/handoff/**"]
          deny:
            - {pkg: os$, desc: the domain does no I/O}
            - {pkg: net$, desc: the domain does no I/O}
        sql:
          files: ["!$test", "!${base-path}/internal/{ledger,testutil}/**"]
          deny:
            - {pkg: github.com/ncruces/go-sqlite3, desc: only the ledger knows SQL}
        # Plugins stand beside the layers. They may share an Inbox's files, and
        # reach everything else through the SDK.
        plugins:
          files: ["!$test", "${base-path}/{sdk,plugins}/**", "${base-path}/internal/plugin/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/host, desc: a plugin knows nothing of the daemon}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/cli, desc: a plugin knows nothing of the daemon}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/land, desc: it is a layer above}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/agent, desc: a plugin knows nothing of the daemon}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/mailbox, desc: a plugin knows nothing of the daemon}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/transport, desc: a plugin knows nothing of the daemon}
        # A built-in plugin can do nothing that another cannot. Only inbox, whose job
        # is to write an Inbox, knows the files.
        builtins:
          files: ["!$test", "${base-path}/plugins/**", "!${base-path}/plugins/inbox/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/handoff, desc: use the SDK}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/store, desc: use the SDK}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/registry, desc: use the SDK}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/ledger, desc: use the SDK}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/plugin, desc: use the SDK}
        # What the commands of every day link must start quickly.
        light:
          files: ["!$test", "${base-path}/internal/**", "${base-path}/cmd/xfer/**", "!${base-path}/internal/{plugin,top,testutil,e2e}/**", "!${base-path}/internal/{agent/mcp,cli/admin}/**"]
          deny:
            - {pkg: github.com/xferadapterd/xfer-adapterd/host, desc: only cli/admin may link it}
            - {pkg: github.com/xferadapterd/xfer-adapterd/sdk, desc: only cli/admin may link it}
            - {pkg: github.com/xferadapterd/xfer-adapterd/plugins, desc: only cli/admin may link it}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/plugin, desc: only cli/admin may link it}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/agent/mcp, desc: only cli/admin may link it}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/cli/admin, desc: only cli/admin may link it}
            - {pkg: github.com/xferadapterd/xfer-adapterd/internal/top, desc: only cli/admin may link it}
            - {pkg: google.golang.org/grpc, desc: only cli/admin may link it}
            - {pkg: github.com/modelcontextprotocol, desc: only cli/admin may link it}
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
