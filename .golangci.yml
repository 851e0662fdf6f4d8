version: "2"

run:
  tests: true
  allow-parallel-runners: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - mirror
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    # Imports run one way:
    #   cmd > internal/node > kafkacompat > internal/share > internal/subscription, internal/txn > groupcoord, internal/partition > ledger > raftmeta
    # Tests may import upwards, to run a package inside a real node.
    depguard:
      rules:
        product:
          files: ["!$test", "!**/integration/**"]
          deny:
            - { pkg: github.com/quiremq/quire/integration, desc: the product does not import its tests }
        below-cmd:
          files: ["!$test", "!**/integration/**", "!**/cmd/**"]
          deny:
            - { pkg: github.com/quiremq/quire/cmd, desc: imports run down from cmd }
            - { pkg: github.com/quiremq/quire/internal/node$, desc: only cmd starts a node }
        below-node:
          files: ["!$test", "!**/integration/**", "!**/cmd/**", "!**/internal/node/**", "!**/kafkacompat/**"]
          deny:
            - { pkg: github.com/quiremq/quire/internal/kafkacompat, desc: only the node wires in a protocol }
        protocol:
          files: ["!$test", "**/protocol/**"]
          deny:
            - { pkg: github.com/quiremq/quire/internal/groupcoord, desc: the wire layer knows nothing of the core }
            - { pkg: github.com/quiremq/quire/internal/txn, desc: the wire layer knows nothing of the core }
            - { pkg: github.com/quiremq/quire/internal/partition, desc: the wire layer knows nothing of the core }
            - { pkg: github.com/quiremq/quire/internal/ledger, desc: the wire layer knows nothing of the core }
            - { pkg: github.com/quiremq/quire/internal/raftmeta, desc: the wire layer knows nothing of the core }
        core:
          files: ["!$test", "**/groupcoord/**", "**/internal/partition/**", "**/internal/txn/**", "**/internal/shard/**", "**/internal/share/**", "**/internal/subscription/**", "**/protocol/batch/**", "**/internal/settings/**"]
          deny:
            - { pkg: github.com/twmb/franz-go, desc: the core sees no request types }
            - { pkg: github.com/quiremq/quire/internal/protocol$, desc: the core sees no request types }
        storage:
          files:
            - "!$test"
            - "**/ledger/**"
            - "**/raftmeta/**"
            - "**/internal/buffer/**"
            - "**/internal/disk/**"
            - "**/internal/entry/**"
            - "**/internal/metapb/**"
          deny:
            - { pkg: github.com/twmb/franz-go, desc: storage knows nothing of Kafka }
            - { pkg: github.com/quiremq/quire/internal/protocol, desc: storage knows nothing of Kafka }
            - { pkg: github.com/quiremq/quire/internal/settings, desc: storage knows nothing of Kafka }
            - { pkg: github.com/quiremq/quire/internal/groupcoord, desc: storage lies below the core }
            - { pkg: github.com/quiremq/quire/internal/txn, desc: storage lies below the core }
            - { pkg: github.com/quiremq/quire/internal/partition, desc: storage lies below the core }
        raftmeta:
          files: ["!$test", "**/raftmeta/**"]
          deny:
            - { pkg: github.com/quiremq/quire/internal/ledger, desc: metadata lies below ledgers }

    errcheck:
      exclude-functions:
        # Closing a connection or a reply loses nothing. Closing a file can.
        - (net.Conn).Close
        - (net.Listener).Close
        - (io.ReadCloser).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln

    forbidigo:
      forbid:
        - { pattern: "^print(ln)?$", msg: log with zap }

    govet:
      enable:
        - nilness
        - unusedwrite

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: context-keys-type
        - name: dot-imports
        - name: early-return
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods]
        - name: function-length
          arguments: [0, 70]
          exclude: [TEST]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration

  exclusions:
    generated: strict
    rules:
      # A test that cares how something closes checks it.
      - path: _test\.go$
        linters: [errcheck]
        text: "Close` is not checked"
