format: jb-book
root: book/welcome
parts:
  - chapters:
      - file: book/introduction
  - caption: I. PINNs and loss weighting
    chapters:
      - file: book/part1/01-pinn-from-scratch
      - file: book/part1/02-equal-weights
      - file: book/part1/03-gradient-weighting
      - file: book/part1/04-running-mean
      - file: book/part1/05-dual-balancing
      - file: book/part1/06-does-it-work
        sections:
          - file: book/part1/06a-further-experiments
      - file: book/part1/07-learning-from-data
  - caption: II. Neural operators and transfer learning
    chapters:
      - file: book/part2/08-deeponet
      - file: book/part2/09-task-shift
      - file: book/part2/10-kernels
      - file: book/part2/11-ceod
      - file: book/part2/12-tl-deeponet
      - file: book/part2/13-does-it-transfer
  - caption: III. Further methods and practice
    chapters:
      - file: book/part3/14-gauss-newton
      - file: book/part3/15-physics-for-labels
      - file: book/part3/16-your-own-problem
      - file: book/part3/17-other-weighting
      - file: book/part3/18-failure-modes
      - file: book/part3/19-beyond-deeponet
      - file: book/conclusion
  - caption: Course
    chapters:
      - file: book/course/assignments
        sections:
          - file: book/course/release/1-pinn
          - file: book/course/release/2-weighting
          - file: book/course/release/3-balancing
          - file: book/course/release/4-deeponet
          - file: book/course/release/5-ceod
          - file: book/course/release/6-transfer
      - file: book/course/projects
      - file: book/course/instructors
  - caption: Reference
    chapters:
      - file: book/reference/api
      - file: book/reference/source
      - file: book/reference/notation
      - file: book/reference/glossary
      - file: book/reference/results
      - file: book/reference/differences
      - file: book/reference/bibliography
