module github.com/bollard-go/bollard/internal/robustness

go 1.27.0

require (
	github.com/anishathalye/porcupine v1.3.1
	github.com/bollard-go/bollard v0.0.0
	github.com/redis/go-redis/v9 v9.24.1
	github.com/valkey-io/valkey-go v1.0.81
)

require (
	github.com/cenkalti/backoff/v4 v4.3.0 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/hashicorp/golang-lru/v2 v2.0.7 // indirect
	github.com/maypok86/otter/v2 v2.4.0 // indirect
	github.com/tidwall/btree v1.8.2 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/bollard-go/bollard => ../../
