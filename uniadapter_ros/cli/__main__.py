from uniadapter_ros.cli import main

raise SystemExit(main())
