package lock_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

// contenderVariable holds a URL, and makes the test binary a contender on it.
const contenderVariable = "BOLLARD_TEST_CONTENDER"

// runContender acquires one lock in a loop. As a holder it tells the resource, which is
// its parent process, waits for a line on stdin, and then writes, ignoring its context. It
// reports how each Do ended.
func runContender(url, ttl string) {
	l := newLocker(testutil.Must(engine.Open(url)), lock.Options{TTL: testutil.Must(time.ParseDuration(ttl)), CheckIn: 100 * time.Millisecond})
	for stdin := bufio.NewScanner(os.Stdin); ; {
		var fence int64
		err := l.Do(context.Background(), "k", func(_ context.Context, k *lock.Lock) error {
			fence = k.Fence()
			fmt.Println("holds", fence)
			if !stdin.Scan() {
				os.Exit(0)
			}
			fmt.Println("writes", fence)
			return nil
		})
		switch {
		case err == nil:
			fmt.Println("kept", fence)
		case errors.Is(err, lock.ErrNotHeld):
			fmt.Println("lost", fence)
		default:
			log.Print(err) // a grant can come too late on a loaded machine
			time.Sleep(100 * time.Millisecond)
		}
	}
}
