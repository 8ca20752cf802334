package valkey_test

import (
	"fmt"
	"log"
	"os"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard/engine/valkey"
)

// Open checks the URL, and connects at the first call.
func ExampleOpen() {
	store, err := valkey.Open("valkeys://:password@cache.example:6379?cluster=true")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	_, err = valkey.Open("valkey://one.example,two.example")
	fmt.Println(err)
	// Output: bollard: valkey.Open: invalid argument: several addresses need cluster=true or sentinel=NAME
}

// A client of your own can rotate its credentials. It connects as it is made, so
// this needs a server.
func ExampleNew() {
	client, err := valkeygo.NewClient(valkeygo.ClientOption{
		InitAddress: []string{"cache.example:6379"},
		AuthCredentialsFn: func(valkeygo.AuthCredentialsContext) (valkeygo.AuthCredentials, error) {
			secret, err := os.ReadFile("/run/secrets/valkey") // read for each new connection
			return valkeygo.AuthCredentials{Username: "shop", Password: string(secret)}, err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	store, err := valkey.New(client, valkey.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close() // the client stays open
}
