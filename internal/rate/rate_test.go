package rate

import (
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bollard-go/bollard"
)

func TestAdvance_BackwardClockAdmitsNothing(t *testing.T) {
	const second = 1_000_000
	for algorithm := bollard.LimitFixedWindow; algorithm <= bollard.LimitTokenBucket; algorithm++ {
		r := &bollard.LimitRule{Algorithm: algorithm, Period: time.Second, Limit: 3, Refill: 3}
		var s State
		var log Log
		if s.Advance(r, 10*second); algorithm == bollard.LimitSlidingWindow {
			log.Consume(&s, r, 3, 10*second)
		} else {
			s.Consume(r, 3)
		}
		for i := range int64(8) {
			now := (9 + i%2) * second
			if s.Advance(r, now); algorithm == bollard.LimitSlidingWindow {
				log.Advance(&s, r, now)
			}
			if remaining := s.GetRemaining(r, now); remaining != 0 {
				t.Fatalf("algorithm %d has capacity for %d at %d", algorithm, remaining, now)
			}
		}
	}
}

func TestMulDiv_IsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.Int64Range(0, maxQuotient-1)
		a, b, add, c := number.Draw(t, "a"), number.Draw(t, "b"), number.Draw(t, "add"), max(1, number.Draw(t, "c"))
		n := new(big.Int).Mul(big.NewInt(a), big.NewInt(b))
		expectedQ, expectedR := new(big.Int).QuoRem(n.Add(n, big.NewInt(add)), big.NewInt(c), new(big.Int))
		q, r := mulDiv(a, b, add, c)
		if saturated := expectedQ.Cmp(big.NewInt(maxQuotient)) >= 0; saturated && q != maxQuotient || !saturated && (q != expectedQ.Int64() || r != expectedR.Int64()) {
			t.Fatalf("actual %d and %d, expected %d and %d", q, r, expectedQ, expectedR)
		}
	})
}
