from onnxfix.cli.main import main

raise SystemExit(main())
