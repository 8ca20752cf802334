package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestStream_ChargesActualTokensPerMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New(memory.Options{})
		defer store.Close()
		handler := testutil.Must(newHandler(store))
		requestStream := func(tokenCount int) string {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, fmt.Sprint("/stream?tokens=", tokenCount), nil))
			return fmt.Sprint(w.Code, " ", w.Header().Get("X-RateLimit-Remaining"))
		}
		testutil.RequireEqual(t, requestStream(20), "200 9500")
		testutil.RequireEqual(t, requestStream(8000), "200 9480")
		testutil.RequireEqual(t, requestStream(8000), "200 1480")
		testutil.RequireEqual(t, requestStream(1), "429 0")
		time.Sleep(31 * 24 * time.Hour) // fake time starts on 1 January
		testutil.RequireEqual(t, requestStream(1), "200 9500")
	})
}
