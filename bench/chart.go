package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// drawChart renders each row's ratio on the slower engine as an SVG bar, on a logarithmic scale
// whose origin is the peer.
func drawChart(results []result) []byte {
	const width, top, rowHeight, originX, pixelsPerDecade = 1000, 56, 20, 590, 105
	getX := func(ratio float64) float64 { return originX + pixelsPerDecade*math.Log10(ratio) }
	bottom := top + rowHeight*len(results)
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, width, bottom+12)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="12" y="22" font-size="14">Bollard against the best peer, on its slower engine. A tick is the target; orange is short of it.</text>`)
	for _, ratio := range []float64{1, 10, 100, 1000} {
		draw(`<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%[5]gx</text>`, getX(ratio), top-4, bottom, top-10, ratio)
	}
	for i, r := range results {
		y, color, ratio := top+rowHeight*i, "#2563a8", r.getMinRatio()
		if ratio < r.targetRatio {
			color = "#d9730d"
		}
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, originX-30, y+12, html.EscapeString(r.name))
		draw(`<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`, min(originX, getX(ratio)), y+1, max(math.Abs(getX(ratio)-originX), 1), color)
		draw(`<path d="M%.1f %dv18" stroke="#000"/>`, getX(r.targetRatio), y-1)
		draw(`<text x="%.1f" y="%d">%.2fx</text>`, getX(max(ratio, r.targetRatio, 1))+6, y+12, ratio)
	}
	draw(`</svg>`)
	return []byte(svg.String())
}
