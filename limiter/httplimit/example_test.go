package httplimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
)

func ExampleMiddleware() {
	store := memory.New(memory.Options{})
	defer store.Close()
	api, err := limiter.New(store, "api", limiter.SlidingWindow{Limit: 2, Window: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	limit, err := httplimit.Middleware(api, httplimit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }))

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleClientAddrBehind() {
	clientAddr, err := httplimit.ClientAddrBehind("X-Forwarded-For", "10.0.0.0/8")
	if err != nil {
		log.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.1:4000"
	r.Header.Set("X-Forwarded-For", "198.51.100.7, 203.0.113.9") // the client wrote the first itself
	fmt.Println(clientAddr(r))
	// Output: 203.0.113.9
}
