package session_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/alexedwards/scs/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/session"
)

func Example() {
	type Visit struct{ Cart []string }
	ctx, store := context.Background(), memory.New(memory.Options{}) // or engine.Open("redis://…")
	defer store.Close()
	sessions, err := session.New[Visit](store, "web", session.Options{})
	if err != nil {
		log.Fatal(err)
	}

	visitor, _ := sessions.Create(ctx, "", Visit{})
	_ = sessions.Update(ctx, visitor, func(v *Visit) error {
		v.Cart = append(v.Cart, "rope")
		return nil
	})
	token, _ := sessions.Rotate(ctx, visitor, session.User("ann")) // at login

	s, _ := sessions.Get(ctx, token)
	fmt.Println(s.User, s.Data.Cart)
	_, err = sessions.Get(ctx, visitor)
	fmt.Println(errors.Is(err, bollard.ErrNotFound))
	// Output:
	// ann [rope]
	// true
}

func ExampleManager_RevokeAll() {
	ctx := context.Background()
	sessions, _ := session.New[string](memory.New(memory.Options{}), "web", session.Options{})
	current, _ := sessions.Create(ctx, "ann", "laptop")
	_, _ = sessions.Create(ctx, "ann", "lost phone")

	_ = sessions.RevokeAll(ctx, "ann", current)
	list, _ := sessions.List(ctx, "ann")
	for _, s := range list {
		fmt.Println(s.Data)
	}
	// Output: laptop
}

func ExampleNewSCSStore() {
	manager := scs.New()
	store, err := session.NewSCSStore(memory.New(memory.Options{}), "web", session.SCSOptions{
		User: func(data []byte) (string, error) {
			_, values, err := manager.Codec.Decode(data)
			user, _ := values["user"].(string)
			return user, err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	manager.Store = store

	// A server leaves these steps to manager.LoadAndSave.
	ctx, _ := manager.Load(context.Background(), "")
	manager.Put(ctx, "user", "ann")
	token, _, _ := manager.Commit(ctx)

	_ = store.RevokeAll(context.Background(), "ann")
	_, found, err := store.Find(token)
	fmt.Println(found, err)
	// Output: false <nil>
}
