package main

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

const maxCartSize = 100

func (s *shop) addToCart(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	if _, err := s.getProduct(r.Context(), id); err != nil {
		return err
	}
	var products []string
	err := s.sessions.Update(r.Context(), getToken(r), func(c *cart) error {
		if len(c.Products) >= maxCartSize {
			return errFullCart
		}
		c.Products = append(c.Products, id)
		products = c.Products
		return nil
	})
	if err != nil {
		return err
	}
	return writeJSON(w, products)
}

// checkout is idempotent, so a client can retry after a double click or a failure at any step. It
// saves the order in the session first, and then enqueues the receipt with the order number as its
// job ID.
func (s *shop) checkout(w http.ResponseWriter, r *http.Request) error {
	current, err := s.sessions.Get(r.Context(), getToken(r))
	if err != nil {
		return err
	}
	var placed *order
	err = s.carts.Do(r.Context(), current.ID, func(ctx context.Context, _ *lock.Lock) (err error) {
		if placed, err = s.beginOrder(ctx, getToken(r)); err != nil {
			return err
		}
		id := "order-" + strconv.FormatInt(placed.Number, 10)
		_, err = s.receipts.Enqueue(ctx, *placed, queue.ID(id), queue.UniqueFor(24*time.Hour))
		if err != nil && !errors.Is(err, bollard.ErrConflict) {
			return err
		}
		return s.sessions.Update(ctx, getToken(r), func(c *cart) error {
			c.Placing = nil
			return nil
		})
	}, lock.MaxWait(5*time.Second))
	if err != nil {
		return err
	}
	return writeJSON(w, placed)
}

// beginOrder turns the cart into an order, or returns the one that an earlier
// checkout left unfinished.
func (s *shop) beginOrder(ctx context.Context, token string) (*order, error) {
	current, err := s.sessions.Get(ctx, token)
	if err != nil || current.Data.Placing != nil {
		return current.Data.Placing, err
	}
	bought, o := current.Data.Products, &order{User: current.User}
	if len(bought) == 0 {
		return nil, errEmptyCart
	}
	for _, id := range bought {
		p, err := s.getProduct(ctx, id)
		if err != nil {
			return nil, err
		}
		o.Cents += p.Cents
	}
	if o.Number, err = s.numbers.Next(ctx, "orders"); err != nil {
		return nil, err
	}
	return o, s.sessions.Update(ctx, token, func(c *cart) error {
		if len(c.Products) < len(bought) || c.Placing != nil { // the lock expired, and another checkout finished first
			return errEmptyCart
		}
		c.Products, c.Placing = c.Products[len(bought):], o // keeps products that were added concurrently
		return nil
	})
}
