// Lays out the PDF report. Its content arrives as JSON, so no user's text is ever read as markup.

#let report = json(bytes(sys.inputs.report))

#let ink = rgb("#1b1f24")
#let soft = rgb("#57606a")
#let rule = rgb("#d0d7de")
#let blue = rgb("#005c91")
#let fills = (better: rgb("#d3e9f8"), worse: rgb("#fde3c8"), equal: rgb("#e3e7eb"))

#set document(title: "vgpubench report")
#set page(paper: "a4", margin: 42pt, numbering: "1")
#set text(font: ("Noto Sans", "Noto Sans CJK SC"), size: 9pt, fill: ink, hyphenate: false)
#set par(leading: 0.55em, spacing: 0.9em)
#show heading.where(level: 1): set text(size: 12pt)
#show heading.where(level: 1): set block(above: 16pt, below: 8pt)
#show heading.where(level: 2): set text(size: 9pt)
#show heading.where(level: 2): set block(above: 12pt, below: 6pt)

// A long name without spaces may break anywhere, so that it stays in its column.
#let wrapping(words) = if words.split(" ").any(word => word.len() > 28) {
  show regex("\S{29,}"): word => word.text.clusters().chunks(4).map(chunk => box(chunk.join())).join()
  words
} else {
  words
}

#let note(words) = text(size: 7.5pt, fill: soft, words)

#let lines-under(_, row) = (bottom: if row == 0 { 0.6pt + soft } else { 0.3pt + rule })

#let plain-table(block) = {
  set text(size: 7.5pt)
  let cell(column, words) = if column < block.text_columns { wrapping(words) } else { words.replace(" (", "\u{a0}(") }
  table(
    columns: block.headings.len(),
    align: (column, row) => (if column < block.text_columns { left } else { right }) + (if row == 0 { bottom } else { top }),
    inset: (left: 0pt, right: 8pt, y: 3.5pt),
    stroke: lines-under,
    table.header(..block.headings.map(strong)),
    ..block.rows.map(row => row.enumerate().map(((column, words)) => cell(column, words))).flatten(),
  )
}

// Each name has a box of its own, so that one that reads from the right does not turn its figure round.
#let picture(chart) = block(breakable: false, {
  set text(size: 7.5pt)
  chart.legend.map(((symbol, colour, name)) => box[#text(fill: rgb(colour), symbol) #box(name)]).join(h(9pt))
  block(above: 4pt, below: 2pt, {
    image(bytes(chart.svg), format: "svg", width: 100%, alt: chart.caption)
    for (top-in, name, figure) in chart.row_labels {
      let words = box(fill: white, outset: 1pt)[#box(name): #strong(box(figure))]
      place(top + left, dx: 4pt, dy: top-in * 1in + 4pt, words)
    }
  })
  note(chart.caption)
})

#let show-block(block) = if block.type == "Heading" {
  heading(level: 2, block.text)
} else if block.type == "Paragraph" {
  par(if block.style == "note" { note(block.text) } else { block.text })
} else if block.type == "Statements" {
  text(size: 7.5pt, list(..block.items))
} else if block.type == "Picture" {
  picture(block)
} else {
  plain-table(block)
}

#let certainty(word) = {
  let is-clear = word == "clear"
  let stroke = if is-clear { none } else { (paint: soft, thickness: 0.5pt, dash: "dashed") }
  let label = text(size: 7.5pt, fill: if is-clear { white } else { ink }, word)
  box(width: 100%, outset: (y: 2.5pt), radius: 6pt, fill: if is-clear { blue }, stroke: stroke, align(center, label))
}

#let recommendations(lines) = table(
  columns: (110pt, 52pt, 1fr),
  inset: (left: 0pt, right: 7pt, y: 5pt),
  stroke: (_, _) => (bottom: 0.3pt + rule),
  ..for line in lines {
    let advice = line.recommendation
    let doubt = if line.doubt != "" { linebreak() + note(line.doubt) }
    let workload = text(size: 7.5pt, strong(wrapping(advice.workload)))
    (workload, certainty(advice.certainty), [#strong(wrapping(advice.headline)) #advice.reason#doubt])
  },
)

#let slices(segments) = box(width: 56pt, height: 8pt, fill: if segments.len() > 0 { fills.equal }, {
  for segment in segments {
    let piece = rect(width: segment.width * 100%, height: 100%, fill: rgb(segment.colour), stroke: (right: 1pt + white))
    place(left + top, dx: segment.left * 100%, piece)
  }
})

#let score(cell) = if cell == none {
  text(fill: soft, "–")
} else {
  let is-judged = cell.status in fills or cell.status == "open"
  let words = text(fill: if is-judged { ink } else { soft }, [#cell.word #box(cell.figure)])
  table.cell(fill: fills.at(cell.status, default: none), if cell.status == "better" { strong(words) } else { words })
}

#let scoreboard(board) = {
  set text(size: 7.5pt)
  table(
    columns: (auto, 1fr, ..board.columns.map(_ => 76pt)),
    align: horizon,
    inset: (x: 3pt, y: 3.5pt),
    stroke: (column, row) => lines-under(column, row) + (left: 2pt + white),
    table.header(strong("Layout"), [], ..board.columns.map(column => [#strong(wrapping(column.model)) \ #column.mode])),
    ..for row in board.rows {
      if row.starts_a_block { (table.hline(stroke: 0.6pt + soft),) }
      let name = [#strong(wrapping(row.layout)) #text(fill: soft, wrapping(row.scenario))]
      (slices(row.slices), name, ..row.scores.map(score))
    },
  )
  par(note(board.caption))
}

#text(size: 15pt, strong("vgpubench report"))

#grid(columns: 2, gutter: 5pt, ..for (name, value) in report.facts { (strong(name), value) })

#if report.label != "" { block(fill: rgb("#fff4d6"), inset: 4pt, width: 100%, report.label) }

#if report.lines.len() > 0 {
  recommendations(report.lines)
  if report.shared_doubt != "" { par(report.shared_doubt) }
  report.scoreboards.map(scoreboard).join()
}

#for section in report.sections {
  heading(level: 1, section.title)
  section.blocks.map(show-block).join()
}
