package policy

import "github.com/bollard-go/bollard"

func (w *wrapper) GetPoolStats() []bollard.PoolStats { return w.next.GetPoolStats() }
