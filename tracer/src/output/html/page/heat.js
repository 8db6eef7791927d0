// The heat map of waits for a CPU.

/** @type {(host: HTMLElement, heat: NonNullable<Data["heat"]>) => Chart} */
function drawHeat(host, { steps, counts }) {
	const rows = steps.length - 1;
	const most = Math.max(...counts.flat(), 2);
	/** @type {(column: number, row: number, count: number) => number[]} */
	const cell = (column, row, count) => [
		edges[column],
		row,
		edges[column + 1],
		Math.log(count),
	];
	const cells = counts.flatMap((column, at) =>
		column.flatMap((count, row) => (count ? [cell(at, row, count)] : [])),
	);
	const gaps = counts.flatMap((column, at) =>
		data.gaps[at] ? column.map((_, row) => cell(at, row, 1)) : [],
	);
	/** @type {(paint?: unknown) => Draw} */
	const rectangle = (paint) => (_, api) => {
		const [left, y] = api.coord([api.value(0), api.value(1)]).map(Math.round);
		const right = Math.round(api.coord([api.value(2), 0])[0]);
		return {
			type: "rect",
			shape: {
				x: left,
				y: y - 5,
				width: Math.max(right - left, 1),
				height: 10,
			},
			style: { fill: /** @type {string} */ (paint ?? api.visual("color")) },
		};
	};
	const [chart] = mount(host, () => [
		rows * 10 + 46,
		{
			grid: { ...plot(rows * 10, 26), show: true, borderColor: colour("rule") },
			xAxis: timeAxis(),
			yAxis: rowAxis(
				rows,
				(row) =>
					(rows < 3 ? row === 0 : /^1/.test(steps[row])) ? steps[row] : "",
				0,
			),
			visualMap: {
				seriesIndex: 1,
				dimension: 3,
				min: 0,
				max: Math.log(most),
				inRange: { color: ["few", "some", "many"].map(colour) },
				text: [`${most.toLocaleString("en")} waits`, "1"],
				textStyle: { color: colour("muted") },
				hoverLink: false,
				orient: "horizontal",
				itemWidth: 10,
				padding: 2,
				right: overhang - 2,
				top: 0,
			},
			series: [
				drawn(rectangle(fill("unknown")), gaps),
				drawn(rectangle(), cells),
			],
		},
	]);
	explainColumns(chart, (column, y) => {
		const row = Math.max(Math.min(y, rows - 1), 0);
		const count = counts[column][row];
		const waits = `${count.toLocaleString("en")} wait${count === 1 ? "" : "s"}`;
		return [[`${waits} of ${steps[row]} to ${steps[row + 1]}`]];
	});
	return chart;
}

if (byId("heat") && data.heat) followPointer(drawHeat(byId("heat"), data.heat));
