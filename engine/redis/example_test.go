package redis_test

import (
	"context"
	"fmt"
	"log"
	"os"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/engine/redis"
)

// Open checks the URL, and connects at the first call.
func ExampleOpen() {
	store, err := redis.Open("rediss://:password@cache.example:6379?prefix=shop")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	_, err = redis.Open("redis://cache.example/2?cluster=true")
	fmt.Println(err)
	// Output: bollard: redis.Open: invalid argument: Bollard supports only database 0 with cluster=true; use prefix= to separate applications
}

// A client of your own can rotate its credentials.
func ExampleNew() {
	client := goredis.NewClient(&goredis.Options{
		Addr: "cache.example:6379",
		CredentialsProviderContext: func(context.Context) (user, password string, err error) {
			secret, err := os.ReadFile("/run/secrets/redis") // read for each new connection
			return "shop", string(secret), err
		},
	})
	defer client.Close()

	store, err := redis.New(client, redis.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(store.Close()) // the client stays open
	// Output: <nil>
}
