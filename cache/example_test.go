package cache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/memory"
)

func Example() {
	type Product struct {
		Name  string
		Cents int
	}
	store := memory.New(memory.Options{}) // or engine.Open("redis://…")
	defer store.Close()
	products, err := cache.New[Product](store, "products", cache.Options{TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}

	for range 2 {
		p, err := products.GetOrLoad(context.Background(), "42", func(context.Context) (Product, error) {
			fmt.Println("asking the database")
			return Product{"Rope", 1250}, nil
		})
		fmt.Println(p, err)
	}
	// Output:
	// asking the database
	// {Rope 1250} <nil>
	// {Rope 1250} <nil>
}

func ExampleCache_Invalidate() {
	ctx := context.Background()
	pages, _ := cache.New[string](memory.New(memory.Options{}), "pages", cache.Options{})
	_ = pages.Set(ctx, "/", "home", cache.Tags("product:42", "product:7"))
	_ = pages.Set(ctx, "/about", "about", cache.TTL(cache.NoExpiry))

	_ = pages.Invalidate(ctx, "product:42")
	fmt.Println(pages.GetMany(ctx, []string{"/", "/about"}))
	// Output: map[/about:about] <nil>
}

func ExampleCache_DeleteMatching() {
	ctx := context.Background()
	counts, _ := cache.New[int](memory.New(memory.Options{}), "counts", cache.Options{})
	for _, key := range []string{"ann:posts", "ann:likes", "bob:posts"} {
		_ = counts.Set(ctx, key, 1)
	}

	fmt.Println(counts.DeleteMatching(ctx, "ann:*"))
	fmt.Println(counts.Get(ctx, "bob:posts"))
	// Output:
	// 2 <nil>
	// 1 true <nil>
}

func ExampleCache_GetOrLoadMany() {
	ctx := context.Background()
	names, _ := cache.New[string](memory.New(memory.Options{}), "names", cache.Options{})
	_ = names.Set(ctx, "1", "Ann")

	fmt.Println(names.GetOrLoadMany(ctx, []string{"1", "2", "3"}, func(_ context.Context, ids []string) (map[string]string, error) {
		fmt.Println("loading", ids)
		return map[string]string{"2": "Bob"}, nil // there is no user 3
	}))
	// Output:
	// loading [2 3]
	// map[1:Ann 2:Bob] <nil>
}

// Negative caching: a nil pointer records, for a short time, that a row does not exist.
func ExampleSetLoadTTL() {
	type User struct{ Name string }
	users, _ := cache.New[*User](memory.New(memory.Options{}), "users", cache.Options{TTL: time.Hour, TTLJitter: 0.1})

	for range 2 {
		fmt.Println(users.GetOrLoad(context.Background(), "3", func(ctx context.Context) (*User, error) {
			fmt.Println("querying the database")
			cache.SetLoadTTL(ctx, 30*time.Second)
			return nil, nil
		}))
	}
	// Output:
	// querying the database
	// <nil> <nil>
	// <nil> <nil>
}
