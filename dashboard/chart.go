package dashboard

import (
	"fmt"
	"time"

	"github.com/bollard-go/bollard/queue"
)

// chartRange is the time axis of a chart.
type chartRange struct {
	period      queue.Period
	length      time.Duration
	bucketCount int
	timeLayout  string
}

var (
	hourlyRange = chartRange{queue.Hourly, time.Hour, 24, "Jan 2 15:04 UTC"}
	dailyRange  = chartRange{queue.Daily, 24 * time.Hour, 30, "Jan 2"}
)

// sumByBucket adds up the workers' metrics. It returns one entry for each bucket, oldest first.
func (c chartRange) sumByBucket(metrics []queue.Metric) []queue.Metric {
	lastStart := time.Now().UTC().Truncate(c.length)
	if count := len(metrics); count > 0 && metrics[count-1].Start.After(lastStart) {
		lastStart = metrics[count-1].Start // the store's clock is ahead
	}
	buckets := make([]queue.Metric, c.bucketCount)
	for i := range buckets {
		buckets[i].Start = lastStart.Add(time.Duration(i+1-c.bucketCount) * c.length)
	}
	for _, m := range metrics {
		if i := int(m.Start.Sub(buckets[0].Start) / c.length); i >= 0 {
			buckets[i] = addMetrics(buckets[i], m)
		}
	}
	return buckets
}

func addMetrics(sum, m queue.Metric) queue.Metric {
	sum.Processed, sum.Failed, sum.Duration = sum.Processed+m.Processed, sum.Failed+m.Failed, sum.Duration+m.Duration
	return sum
}

// series is a quantity that a chart can show.
type series struct {
	Label, Class string
	getValue     func(queue.Metric) int64
	formatValue  func(int64) string
}

var (
	processedSeries = series{"Processed", "processed", func(m queue.Metric) int64 { return m.Processed }, formatCount}
	failedSeries    = series{"Failed", "failed", func(m queue.Metric) int64 { return m.Failed }, formatCount}
	durationSeries  = series{
		"Mean duration", "duration", func(m queue.Metric) int64 { return int64(m.Duration) / max(m.Processed, 1) },
		func(value int64) string { return formatDuration(time.Duration(value)) },
	}
)

// chart is a bar chart. Its SVG has one horizontal unit for each bar, and 100 vertical units.
type chart struct {
	series
	// Total is the value over the whole range, and Peak is that of the tallest bar.
	Total, Peak          string
	StartLabel, EndLabel string
	Bars                 []bar
}

type bar struct {
	Height  int64
	Tooltip string
}

func (c chartRange) newChart(s series, buckets []queue.Metric) chart {
	var sum queue.Metric
	var peak int64
	for _, bucket := range buckets {
		sum, peak = addMetrics(sum, bucket), max(peak, s.getValue(bucket))
	}
	result := chart{
		series: s, Total: s.formatValue(s.getValue(sum)), Peak: s.formatValue(peak),
		StartLabel: buckets[0].Start.Format(c.timeLayout), EndLabel: "This " + string(c.period),
	}
	for _, bucket := range buckets {
		value := s.getValue(bucket)
		b := bar{Tooltip: fmt.Sprintf("%s: %s", bucket.Start.Format(c.timeLayout), s.formatValue(value))}
		if value > 0 {
			const minVisibleHeight = 4
			b.Height = max(int64(100*float64(value)/float64(peak)), minVisibleHeight)
		}
		result.Bars = append(result.Bars, b)
	}
	return result
}
