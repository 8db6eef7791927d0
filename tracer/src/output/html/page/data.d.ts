// What `Data` in ../mod.rs serialises to. The Rust types say what the fields mean.

declare const echarts: typeof import("echarts");
type Chart = import("echarts").ECharts;
type Option = import("echarts").EChartsOption;
type Draw = import("echarts").CustomSeriesRenderItem;
type Shape = Extract<ReturnType<Draw>, { type: "group" }>["children"][number];

interface Data {
	file: string;
	from_ns: number;
	duration_ns: number;
	column_ns: number;
	gaps: number[];
	load: Strips;
	threads: Strips;
	cpus: Strips;
	heat: { steps: string[]; counts: number[][] } | null;
	counters: Counter[];
	holders: Link[];
	wakers: Link[];
	flames: { title: string; frames: FlameFrame[] }[];
}

interface Strips {
	layers: { key: string; label: string }[];
	rows: { label: string; tid: number | null; values: number[][] }[];
}

interface Counter {
	name: string;
	description: string;
	unit: string;
	is_rate: boolean;
	values: (number | null)[];
}

interface Link {
	waiter: string;
	cause: string;
	ns: number;
	time: string;
}

interface FlameFrame {
	depth: number;
	start: number;
	ns: number;
	time: string;
	kind: string;
	name: string;
}

/** A line of a tooltip, with the name of its colour. */
type Line = [text: string, key?: string];
