package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/lock"
)

func (s *shop) newRouter() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /login", route(s.login))
	mux.Handle("POST /logout", route(s.logout))
	mux.Handle("GET /products/{id}", route(s.showProduct))
	mux.Handle("POST /cart/{id}", route(s.addToCart))
	mux.Handle("POST /checkout", route(s.checkout))
	return http.MaxBytesHandler(mux, 64<<10)
}

var (
	errInvalidCredentials = errors.New("wrong user or password")
	errTooManyAttempts    = errors.New("too many attempts")
	errEmptyCart          = errors.New("the cart is empty")
	errFullCart           = errors.New("the cart is full")
)

// A route is a handler that returns its error. ServeHTTP maps the error to a status code.
type route func(http.ResponseWriter, *http.Request) error

func (handle route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch err := handle(w, r); {
	case err == nil:
	case errors.Is(err, errInvalidCredentials):
		http.Error(w, err.Error(), http.StatusUnauthorized)
	case errors.Is(err, errTooManyAttempts):
		http.Error(w, err.Error(), http.StatusTooManyRequests)
	case errors.Is(err, errNoProduct):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, errEmptyCart), errors.Is(err, errFullCart):
		http.Error(w, err.Error(), http.StatusConflict)
	case errors.Is(err, bollard.ErrNotFound): // an outage is never ErrNotFound, so it logs nobody out
		http.Error(w, "log in first", http.StatusUnauthorized)
	case errors.Is(err, bollard.ErrInvalid):
		slog.WarnContext(r.Context(), "a request was rejected", "error", err)
		http.Error(w, "bad request", http.StatusBadRequest)
	case errors.Is(err, bollard.ErrUnavailable), errors.Is(err, bollard.ErrOutcomeUnknown), errors.Is(err, lock.ErrLocked):
		http.Error(w, "try again soon", http.StatusServiceUnavailable)
	default:
		slog.ErrorContext(r.Context(), "a request failed", "error", err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
}

func writeJSON[T any](w http.ResponseWriter, v T) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(v)
}

func (s *shop) showProduct(w http.ResponseWriter, r *http.Request) error {
	p, err := s.getProduct(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	_, _ = s.views.Add(r.Context(), "products", 1) // a failed count must not fail the request
	return writeJSON(w, p)
}

// getProduct queries the database once a minute across all replicas, or on every call while the
// store is down.
func (s *shop) getProduct(ctx context.Context, id string) (product, error) {
	return s.products.GetOrLoad(ctx, id, func(ctx context.Context) (product, error) { return s.backend.findProduct(ctx, id) })
}
