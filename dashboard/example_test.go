package dashboard_test

import (
	"log"
	"net/http"

	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/engine/memory"
)

// roleKey is the context key under which the service's authentication middleware stores a role.
type roleKey struct{}

func ExampleNew() {
	handler, err := dashboard.New(memory.New(memory.Options{}), dashboard.Options{
		Authorize: func(r *http.Request, action dashboard.Action, _ string) bool {
			role := r.Context().Value(roleKey{})
			return role == "admin" || role == "support" && action.IsReadOnly()
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/admin/bollard/", handler)
}
